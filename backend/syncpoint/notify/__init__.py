"""Tells other systems of alerts, by webhook."""
