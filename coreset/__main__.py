from coreset.cli import main

main()
