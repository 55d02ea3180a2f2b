from fairjudge.cli import main

raise SystemExit(main())
