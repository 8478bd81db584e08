"""What people look at: tables, pictures and pages."""

from refcomp.report.page import explorer

__all__ = ["explorer"]
