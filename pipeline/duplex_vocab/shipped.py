"""The configs and manifests that come with the package."""

from pathlib import Path


def shipped_path(*parts: str) -> Path:
    """A path under `configs/` or `data_manifests/`, in a checkout or an installed wheel."""
    package = Path(__file__).parent
    checkout = package.parent.parent
    in_checkout = package.parent.name == "pipeline" and (checkout / "configs").is_dir()
    return (checkout if in_checkout else package / "_shipped").joinpath(*parts)
