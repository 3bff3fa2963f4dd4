"""Data augmentation: random views of a batch of images, made on the device."""

from jaxcl.augment.groups import ViewGroup, ViewGroups, views_of
from jaxcl.augment.overlay import OverlaySettings, blend
from jaxcl.augment.views import ViewSettings, make_views, row_keys, to_unit_range

__all__ = [
    "OverlaySettings",
    "ViewGroup",
    "ViewGroups",
    "ViewSettings",
    "blend",
    "make_views",
    "row_keys",
    "to_unit_range",
    "views_of",
]
