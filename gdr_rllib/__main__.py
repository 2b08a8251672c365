from gdr_rllib.cli.main import main

main()
