from nonmarkov.cli import main

main()
