"""The one intermediate representation, from traced array code down to scheduled loops."""
