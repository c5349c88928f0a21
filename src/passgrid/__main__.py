from passgrid.cli.main import main

main()
