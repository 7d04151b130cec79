import gc


def main() -> None:
    gc.disable()  # start-up makes many objects and no garbage; commands that run long turn it on again
    from gqa_calc import cli

    cli.main()


if __name__ == "__main__":
    main()
