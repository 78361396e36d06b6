"""What people see in a browser: the console, the widget and the demo shop."""
