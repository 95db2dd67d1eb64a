from sspe.front.cli import main

main()
