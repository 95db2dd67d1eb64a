from sspe.cli import main

main()
