"""Manifests, downloads and one reader a format."""
