from budwood.cli.main import main

main()
