"""What runs when: builds and correctness in parallel, then timing alone."""
