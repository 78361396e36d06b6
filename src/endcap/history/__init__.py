"""What shoppers did: imported orders, live events and served lists."""
