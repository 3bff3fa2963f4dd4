"""Random views of a batch of images, made on the device."""

from jaxcl.augment.examples import views_of
from jaxcl.augment.overlay import OverlaySettings, blend
from jaxcl.augment.views import ViewPair, ViewSettings, make_views, row_keys

__all__ = [
    "OverlaySettings",
    "ViewPair",
    "ViewSettings",
    "blend",
    "make_views",
    "row_keys",
    "views_of",
]
