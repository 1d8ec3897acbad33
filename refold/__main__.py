from refold.cli.main import main

main()
