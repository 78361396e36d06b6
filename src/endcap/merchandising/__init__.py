"""What happens to a ranked list before a shopper sees it."""
