from enliven._cli import main

raise SystemExit(main())
