from langgraph_ctxgc.cli import main

raise SystemExit(main())
