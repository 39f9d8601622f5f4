"""The IR as text: a printer, and a parser that reads back what it prints. It imports only `ir`."""
