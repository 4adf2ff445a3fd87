"""`ctxgc quiz`: test what the user's model still knows of their logs."""

import argparse

from langgraph_ctxgc.cli.terminal import complain, say, say_json
from langgraph_ctxgc.replay import QuizEstimate
from langgraph_ctxgc.replay.quiz.run import POLICIES, ask_first, quiz


def run(args: argparse.Namespace) -> None:
    result = quiz(
        *args.paths,
        model=args.model,
        budget=args.budget,
        questions=args.questions,
        policies=args.policies or POLICIES,
        cache=args.cache,
        price=args.price,
        journal=args.journal,
        confirm=_state_the_cost if args.yes else ask_first,
    )
    if args.json:
        say_json(result.to_dict())
    else:
        say(result)


def _state_the_cost(estimate: QuizEstimate) -> bool:
    complain(f"this quiz will spend about {estimate}")
    return True
