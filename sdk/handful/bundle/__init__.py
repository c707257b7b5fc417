"""Model bundles: finding, checking and describing them."""

from handful.bundle.catalog import DEFAULT_MODEL, Bundle, find_bundles, open_bundle, read_bundle
from handful.bundle.trunk import download_bytes

__all__ = ["DEFAULT_MODEL", "Bundle", "download_bytes", "find_bundles", "open_bundle", "read_bundle"]
