"""The monthly report. `reading` works it out, and `layout` turns it into the tables that people see."""
