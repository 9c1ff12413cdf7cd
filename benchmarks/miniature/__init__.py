"""The paper's experiment on a toy model: does training on chains help on unseen problems, for equal generated tokens?

    python -m benchmarks.miniature              # half an hour of one core
    python -m benchmarks.miniature --recorded   # the tables of the runs that docs/results.md reports

The task is word problems such as "Cleo has 35 marbles, finds three, halves them and finds eight, and then finds seven."
There are 256 training seeds of two to four steps, and 13 of their labels are wrong by 1 or 2. The held-out sets are
4,000 hard problems of eight steps, and 2,000 short ones from which the held-out chains are made. Three in ten short
problems begin by discarding their first number, so a link into such a problem can be skipped.

The model is a transformer of two layers and width 64, whose tokenizer reads a phrase of the prompt as one token. It is
first trained to imitate a teacher that misreads some steps, sometimes forgets a link's constant, and takes half of its
chances to skip. We chose those faults so that training on plain seeds helps. A model that is trained briefly on
faultless responses does not serve, because training on plain seeds then lowers its accuracy on hard problems, and the
configuration that learns least would win. The model sees chains of every form at this stage, so it has no format to
learn later, and asking for every answer costs it no extra text.

Training is GRPO with dynamic sampling, at temperature 1 and with no KL term. protocol.py holds the configurations and
the budget. The task, the budget and the margins were fixed when only `plain` had been run. Learning rates of 1e-4 and
3e-4 came within a point of each other on it, and 1e-3 was worse. Random seeds 1 to 3 informed the defaults of
`adaptive`, and the recorded runs use 201 to 205. `depth-1` was added as a control after the other results were known.

Intervals are Student's t over the random seeds. They cover reinforcement learning from one starting model, on one set
of seeds and one set of held-out problems, and are not widened for the number of comparisons. Another CPU may round
differently and so reach another starting model.
"""
