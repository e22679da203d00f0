"""Seeded restaurant traffic, as Debezium would report it and a queue would deliver it."""

from kdscdc.local.traffic.delivery import Delivery
from kdscdc.local.traffic.kitchen import Kitchen

__all__ = ["Delivery", "Kitchen"]
