"""The parts of every summary, JSON object and page. It knows no command."""
