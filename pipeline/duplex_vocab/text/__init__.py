"""Unicode: normalization, scripts, word breaks and each language's characters."""
