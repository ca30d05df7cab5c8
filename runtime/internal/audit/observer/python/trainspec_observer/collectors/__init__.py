"""Each collector measures one thing as the script trains, and knows no other collector."""
