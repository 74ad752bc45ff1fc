"""Whole scripts that a user might write in place of `ical train`. They import nothing of ical-ray."""
