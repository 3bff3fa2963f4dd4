"""Random views of a batch of images, made on the device."""

from jaxcl.augment.views import ViewPair, ViewSettings, make_views, row_keys

__all__ = ["ViewPair", "ViewSettings", "make_views", "row_keys"]
