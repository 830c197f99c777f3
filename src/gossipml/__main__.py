from gossipml.cli.main import main

raise SystemExit(main())
