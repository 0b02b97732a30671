"""What people read: terminal tables, HTML reports and the review page."""
