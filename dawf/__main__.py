from dawf.app.cli import main

main()
