"""What compiled programs need while they run. Nothing here traces or optimises."""
