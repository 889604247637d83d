"""`python -m llmguide`."""

from llmguide.cli import main

if __name__ == "__main__":
    main()
