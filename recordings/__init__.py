"""Campaigns that passgrid recorded, shipped for replay."""
