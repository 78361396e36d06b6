"""What the shop sold, and how much of it followed a recommendation."""
