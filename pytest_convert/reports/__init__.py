"""What people and programs read: failure messages, the table, the JSON report."""
