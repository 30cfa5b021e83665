"""A run's figures, typed and assembled, and the tables, pages and plots that are made from them."""
