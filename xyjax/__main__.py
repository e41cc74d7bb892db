from xyjax.cli.main import main

main()
