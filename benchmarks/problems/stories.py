"""Fourteen word-problem families from reasoning-gym's gsm_symbolic generators.

The programs, rewordings and edits are model-written.

The generators are taken in order of index, with no regard to how any model does on them. One is
skipped only if its own answers can be wrong or ambiguous for its text, or if the text has more
than 75 words:

- 2, 3 and 4 round down a division that is not exact;
- 6 does not say who outnumbers whom, and 14 lacks the word "times";
- 5, 15 and 19 are too long.

Generator 17 is drawn with beds only, as a room or a ward need not hold one patient. The
generators are called directly, so no instruction on the answer's format follows the question.
"""

from .family import Edit, Family, exact, less


def _cooking(v):
    return exact(v.total, v.peel_rate) + exact(v.total, v.batch) * v.batch_time


def _balls(v):
    return less(v.total, v.blocks + v.animals + v.rings)


def _plants(v):
    return v.received + v.ledges * less(v.per_ledge, v.given)


def _sugar(v):
    return v.sugar * exact(v.total, v.sugar + v.water)


def _spent(v):
    return v.items * v.item_price + v.packs * v.pack_price


def _change(v):
    return less(v.bills * v.bill_value, _spent(v))


def _age(v):
    return less(v.times * v.age, v.years)


def _food(v):
    return (v.times + 1) * v.had + v.bought + less(v.bought, v.fewer)


def _puzzles(v):
    return v.count_a * v.time_a + v.count_b * v.time_b


def _slides(v):
    less(v.speed_b, v.speed_a)
    return less(v.length_a / v.speed_a, v.length_b / v.speed_b)


def _friends(v):
    return v.times_b * exact(v.friends, v.times_a)


def _beds(v):
    return less(exact(v.beds, v.parts) * (v.parts - v.part), 7 * v.weeks * v.daily)


def _points(v):
    return exact(v.points * (100 + v.percent), 100) + v.extra


def _leftover(v):
    return less(v.total, v.holders * v.capacity)


def _flowers(v):
    return v.price * less(exact(v.length, v.space), v.owned)


STORIES = [
    Family(
        "gsm00_cooking",
        0,
        "peel_rate batch batch_time total",
        "minutes = total / peel_rate + total / batch * batch_time\nprint(minutes)",
        (
            "Every minute {name} gets {peel_rate} {food}s peeled, and frying a batch of {batch} "
            "takes her {batch_time} minutes. How many minutes does she need to peel and then fry "
            "{total} {food}s?",
            "There are {total} {food}s for {name} to peel and saute. She needs {batch_time} "
            "minutes to saute each lot of {batch}, and her peeling speed is {peel_rate} per "
            "minute. Find the total time in minutes.",
        ),
        _cooking,
        "batch_time",
        [
            Edit(
                "negated", "peel and saute", "peel but not saute", lambda v: v.total / v.peel_rate
            ),
            Edit(
                "negated",
                "peel and saute",
                "saute but not peel",
                lambda v: v.total / v.batch * v.batch_time,
            ),
            Edit(
                "added-sentence",
                "How long",
                "She first spends a quarter of an hour getting ready, which counts too. How long",
                lambda v: _cooking(v) + 15,
            ),
            Edit("changed-units", "How long", "How many seconds", lambda v: _cooking(v) * 60),
        ],
        swaps=("peel_rate batch", "batch batch_time", "peel_rate batch_time"),
    ),
    Family(
        "gsm01_toys",
        1,
        "blocks animals rings total",
        "balls = total - blocks - animals - rings\nprint(balls)",
        (
            "For her {family} to play with, {name} keeps {blocks} building blocks, {animals} "
            "stuffed animals and {rings} stacking rings. After she adds a tube of bouncy balls, "
            "there are {total} toys altogether. What number of balls did the tube hold?",
            "{name} now owns {total} toys for her {family}, counting a new tube of bouncy balls. "
            "The others are {rings} rings, {blocks} blocks and {animals} plush animals. Find how "
            "many of the toys are bouncy balls.",
        ),
        _balls,
        "rings",
        [
            Edit("reversed", "up to", "up by", lambda v: v.total),
            Edit(
                "negated",
                "bouncy balls came",
                "of the toys did not come",
                lambda v: v.blocks + v.animals + v.rings,
            ),
            Edit(
                "added-sentence",
                "How many",
                "That total also counts a dozen toy cars. How many",
                lambda v: _balls(v) - 12,
            ),
            Edit(
                "changed-units",
                "{rings} multicolored",
                "{rings} pairs of multicolored",
                lambda v: _balls(v) - v.rings,
            ),
        ],
    ),
    Family(
        "gsm07_plants",
        7,
        "received per_ledge ledges given",
        "left = received + per_ledge * ledges - given * ledges\nprint(left)",
        (
            "A nursery has just delivered {received} potted plants to {name}, who already keeps "
            "{per_ledge} on every one of her {ledges} window ledges. If she hands out {given} "
            "from each ledge as gifts, how many plants does she still own?",
            "{name}'s house has {ledges} windowsills, and she plans to give away {given} of the "
            "{per_ledge} potted plants standing on each. She also got {received} new ones "
            "yesterday. Find the number of plants she will have left.",
        ),
        _plants,
        "given",
        [
            Edit(
                "negated",
                "she will give",
                "she will not give",
                lambda v: v.received + v.per_ledge * v.ledges,
            ),
            Edit(
                "added-sentence",
                "How many",
                "She will also throw out a dozen dead ones. How many",
                lambda v: _plants(v) - 12,
            ),
            Edit(
                "changed-units",
                "{received} new",
                "{received} dozen new",
                lambda v: _plants(v) + 11 * v.received,
            ),
        ],
        swaps=("received ledges", "received per_ledge"),
    ),
    Family(
        "gsm08_ratio",
        8,
        "sugar water total",
        "teaspoons = total * sugar / (sugar + water)\nprint(teaspoons)",
        (
            "For every {sugar} teaspoons of sugar in her {drink}, {name} adds {water} cups of "
            "water. The teaspoons and cups together came to {total}. How many teaspoons of sugar "
            "went in?",
            "Counting cups of water and teaspoons of sugar together, {name} put {total} measures "
            "into her {drink}. Her recipe calls for {water} cups of water to each {sugar} "
            "teaspoons of sugar. How much sugar, in teaspoons, did she use?",
        ),
        _sugar,
        "total",
        [
            Edit(
                "reversed", "teaspoonfuls of sugar", "cups of water", lambda v: v.total - _sugar(v)
            ),
            Edit(
                "reversed",
                "using teaspoons of sugar and cups of water",
                "using cups of water and teaspoons of sugar",
                lambda v: v.total - _sugar(v),
            ),
            Edit("negated", "she used.", "she did not use.", None),
            Edit(
                "added-sentence",
                "she used.",
                "she used. Then add the dozen teaspoonfuls that she spilled.",
                lambda v: _sugar(v) + 12,
            ),
            Edit("changed-units", "teaspoonfuls", "half-teaspoonfuls", lambda v: _sugar(v) * 2),
        ],
        swaps=("sugar water",),
    ),
    Family(
        "gsm09_change",
        9,
        "bills bill_value items item_price packs pack_price",
        "print(bills * bill_value - items * item_price - packs * pack_price)",
        (
            "With {bills} notes worth {currency}{bill_value} apiece in his wallet, {name} pays "
            "for {items} {item1}s at {currency}{item_price} each and {packs} packs of {item2}s "
            "at {currency}{pack_price} a pack. What amount remains?",
            "A pack of {item2}s costs {currency}{pack_price} and one {item1} costs "
            "{currency}{item_price}. {name} purchases {packs} packs and {items} {item1}s. If he "
            "came with {bills} bills of {currency}{bill_value}, how much money is left over?",
        ),
        _change,
        "packs",
        [
            Edit(
                "reversed",
                "He also buys",
                "He also sells",
                lambda v: _change(v) + 2 * v.packs * v.pack_price,
            ),
            Edit(
                "negated",
                "He also buys",
                "He does not buy",
                lambda v: _change(v) + v.packs * v.pack_price,
            ),
            Edit(
                "added-sentence",
                "How much",
                "Then he loses half of what remains. How much",
                lambda v: _change(v) / 2,
            ),
            Edit(
                "changed-units",
                "How much money",
                "How many {currency}0.01 coins' worth",
                lambda v: _change(v) * 100,
            ),
        ],
        swaps=("bills items", "bills packs", "bill_value item_price"),
    ),
    Family(
        "gsm10_ages",
        10,
        "age years times",
        "other_age = age * times - years\nprint(other_age)",
        (
            "Today {name1} is aged {age}. Once {years} more years have passed, the age of his "
            "{relation_type} {name2} will equal {times} times his present age. What is {name2}'s "
            "age today?",
            "{name2} will reach {times} times the current age of her {relation_type} {name1} "
            "{years} years from now. Given that {name1} is {age}, find her current age.",
        ),
        _age,
        "years",
        [
            Edit("reversed", "How old is {name2}", "How old is {name1}", lambda v: v.age),
            Edit(
                "reversed",
                "as {name1} is now",
                "as {name1} is then",
                lambda v: (v.age + v.years) * v.times - v.years,
            ),
            Edit("negated", "will be", "will not be", None),
            Edit(
                "added-sentence",
                "right now?",
                "right now? Add a decade to her age.",
                lambda v: _age(v) + 10,
            ),
            Edit("changed-units", "How old", "How many months old", lambda v: _age(v) * 12),
        ],
        swaps=("age years", "years times"),
    ),
    Family(
        "gsm11_food",
        11,
        "times had bought fewer bought",
        "total = had * times + had + bought + bought - fewer\nprint(total)",
        (
            "{name} keeps {times} times as many {food1}s as {food2}s at home, where he has {had} "
            "{food2}s. He goes shopping and brings back {bought} {food2}s, along with a number of "
            "{food1}s that is {fewer} less than that. How many of the two does he have in all?",
            "{name} purchased {bought} {food2}s, and {fewer} fewer {food1}s than that. Before the "
            "trip he owned {had} {food2}s and {times} times that many {food1}s. Find how many "
            "{food1}s and {food2}s he owns altogether now.",
        ),
        _food,
        "times",
        [
            Edit(
                "reversed",
                "fewer",
                "more",
                lambda v: (v.times + 1) * v.had + 2 * v.bought + v.fewer,
            ),
            Edit(
                "reversed",
                "{food1} as {food2}",
                "{food2} as {food1}",
                lambda v: _food(v) - v.times * v.had + exact(v.had, v.times),
            ),
            Edit(
                "negated",
                "combined total of {food1} and {food2}",
                "total of {food1}, not {food2},",
                lambda v: _food(v) - v.had - v.bought,
            ),
            Edit(
                "added-sentence",
                "What is",
                "Then he ate a dozen of them. What is",
                lambda v: _food(v) - 12,
            ),
            Edit(
                "changed-units",
                "a total of {had}",
                "a total of {had} dozen",
                lambda v: _food(v) + 11 * v.had * (v.times + 1),
            ),
        ],
        swaps=("had bought", "had fewer"),
    ),
    Family(
        "gsm12_puzzles",
        12,
        "time_a time_b count_a count_b",
        "minutes = time_a * count_a + time_b * count_b\nprint(minutes)",
        (
            "One {game1} keeps {name} busy for {time_a} minutes, and one {game2} for {time_b}. "
            "How many minutes in all did she need for the {count_a} {game1}s and {count_b} "
            "{game2}s that she completed during her {period}?",
            "During her {period}, {name} worked through {count_b} {game2}s at {time_b} minutes "
            "each, plus {count_a} {game1}s at {time_a} minutes each. Find her total playing time "
            "in minutes.",
        ),
        _puzzles,
        "count_a",
        [
            Edit(
                "reversed",
                "{count_a} {game1}s and {count_b} {game2}s",
                "{count_a} {game2}s and {count_b} {game1}s",
                lambda v: v.count_a * v.time_b + v.count_b * v.time_a,
            ),
            Edit(
                "negated",
                "these games?",
                "these games, not counting the {game2}s?",
                lambda v: v.count_a * v.time_a,
            ),
            Edit(
                "added-sentence",
                "How much",
                "Then she solved another {game1}. How much",
                lambda v: _puzzles(v) + v.time_a,
            ),
            Edit("changed-units", "How much time", "How many seconds", lambda v: _puzzles(v) * 60),
        ],
        swaps=("time_a time_b", "time_a count_b"),
    ),
    Family(
        "gsm13_slides",
        13,
        "length_a speed_a length_b speed_b",
        "minutes = length_a / speed_a - length_b / speed_b\nprint(minutes)",
        (
            "Riders at {park_name} cover the {length_a} {unit} of its largest waterslide at "
            "{speed_a} {unit} per minute, and the {length_b} {unit} of the next largest at "
            "{speed_b} {unit} per minute. By how many minutes is the first ride longer?",
            "At {park_name} you travel {speed_b} {unit} a minute on a steep slide measuring "
            "{length_b} {unit}, but only {speed_a} {unit} a minute on the main slide, which "
            "measures {length_a} {unit}. Find the difference between the ride times in minutes.",
        ),
        _slides,
        "speed_b",
        [
            Edit(
                "reversed",
                "How much longer does it take to ride the biggest slide compared to",
                "How long does it take to ride the biggest slide and then",
                lambda v: v.length_a / v.speed_a + v.length_b / v.speed_b,
            ),
            Edit("negated", "slide down at {speed_a}", "do not slide down at {speed_a}", None),
            Edit(
                "added-sentence",
                "How much",
                "Each ride on the biggest slide also includes a one-minute stop. How much",
                lambda v: _slides(v) + 1,
            ),
            Edit(
                "changed-units",
                "How much longer",
                "How many seconds longer",
                lambda v: _slides(v) * 60,
            ),
        ],
    ),
    Family(
        "gsm16_friends",
        16,
        "times_a times_b friends",
        "result = friends / times_a * times_b\nprint(result)",
        (
            "On {platform}, {name1}'s friend count is {times_a} times {name2}'s, while {name3}'s "
            "is {times_b} times {name2}'s. {name1}'s count stands at {friends}. What is {name3}'s?",
            "{name1} is connected to {friends} people on {platform}, which is {times_a} times the "
            "number for {name2}. Find the number of friends of {name3}, who has {times_b} times "
            "as many as {name2}.",
        ),
        _friends,
        "times_b",
        [
            Edit("reversed", "If {name1} has", "If {name2} has", lambda v: v.friends * v.times_b),
            Edit(
                "reversed",
                "does {name3} have",
                "does {name2} have",
                lambda v: v.friends / v.times_a,
            ),
            Edit(
                "reversed",
                "on {platform} as {name2}",
                "on {platform} as {name1}",
                lambda v: v.friends * v.times_b,
            ),
            Edit("negated", "{name3} has", "{name3} does not have", None),
            Edit(
                "added-sentence",
                "have?",
                "have? Include a dozen more that {name3} is about to add.",
                lambda v: _friends(v) + 12,
            ),
            Edit(
                "changed-units",
                "has {friends} friends",
                "has {friends} dozen friends",
                lambda v: _friends(v) * 12,
            ),
        ],
        swaps=("times_a times_b",),
    ),
    Family(
        "gsm17_beds",
        17,
        "beds part parts daily weeks",
        "free = beds - beds * part / parts - daily * 7 * weeks\nprint(free)",
        (
            "Of the {beds} beds in a {facility}, {part}/{parts} are already taken. The {event} "
            "then brings in {daily} new patients daily. How many beds are still free {weeks} "
            "weeks later?",
            "For {weeks} weeks, a {facility} takes in {daily} patients a day because of the "
            "{event}. At the start, {part}/{parts} of its {beds} beds were in use. Find how many "
            "beds are empty at the end.",
        ),
        _beds,
        "weeks",
        [
            Edit(
                "reversed",
                "{parts} occupied",
                "{parts} unoccupied",
                lambda v: v.beds * v.part / v.parts - 7 * v.weeks * v.daily,
            ),
            Edit("negated", "unoccupied", "occupied", lambda v: v.beds - _beds(v)),
            Edit(
                "added-sentence",
                "Calculate",
                "On the last day a dozen patients go home. Calculate",
                lambda v: _beds(v) + 12,
            ),
            Edit("changed-units", "weeks", "days", lambda v: _beds(v) + 6 * v.weeks * v.daily),
            Edit(
                "changed-units", "each day", "each week", lambda v: _beds(v) + 6 * v.weeks * v.daily
            ),
        ],
        swaps=("daily weeks", "parts weeks"),
        pattern=r"\d beds",
    ),
    Family(
        "gsm18_points",
        18,
        "points extra percent",
        "total = points + points * percent / 100 + extra\nprint(total)",
        (
            "Playing {game}, {name1} earned {points} points, and {name2} finished {extra} points "
            "above {percent}% of that. What was their combined score?",
            "Take {percent}% of {name1}'s {game} score and add {extra} to get {name2}'s. If "
            "{name1} made {points} points, find the sum of the two scores.",
        ),
        _points,
        "extra",
        [
            Edit("reversed", "more than", "fewer than", lambda v: _points(v) - 2 * v.extra),
            Edit(
                "negated",
                "and {name2} have in total",
                "have, not counting {name2}'s",
                lambda v: v.points,
            ),
            Edit(
                "added-sentence",
                "How many",
                "Then {name1} scored a dozen more. How many",
                lambda v: _points(v) + 12,
            ),
            Edit(
                "changed-units",
                "{extra} more",
                "{extra} dozen more",
                lambda v: _points(v) + 11 * v.extra,
            ),
        ],
        swaps=("points extra", "extra percent"),
    ),
    Family(
        "gsm20_leftover",
        20,
        "capacity total holders",
        "left = total - capacity * holders\nprint(left)",
        (
            "Only {capacity} {obj}s fit on one {surface}. {name} wants to lay out {total} {obj}s "
            "using {holders} {surface}s. How many will be left without a place?",
            "{name} fills {holders} {surface}s from a supply of {total} {obj}s, putting the "
            "maximum of {capacity} on each. Find the number of {obj}s that do not fit.",
        ),
        _leftover,
        "holders",
        [
            Edit(
                "reversed",
                "Each {surface} can hold",
                "All the {surface}s together can hold",
                lambda v: v.total - v.capacity,
            ),
            Edit("negated", "won't", "will", lambda v: v.capacity * v.holders),
            Edit(
                "added-sentence",
                "If he has",
                "One {surface} of his is broken and holds nothing. If he has",
                lambda v: _leftover(v) + v.capacity,
            ),
            Edit(
                "changed-units",
                "has {total}",
                "has {total} dozen",
                lambda v: _leftover(v) + 11 * v.total,
            ),
        ],
    ),
    Family(
        "gsm21_flowers",
        21,
        "length space owned price",
        "cost = (length / space - owned) * price\nprint(cost)",
        (
            "To fill a flower bed of {length} {unit}, {name} sets one plant in every {space} "
            "{unit}. She has {owned} plants already and buys the rest at {currency}{price} "
            "apiece. What is her bill?",
            "Flowering plants sell for {currency}{price} each, and {name} has only {owned} so "
            "far. Allowing {space} {unit} per plant, how much must she pay for enough to complete "
            "a bed {length} {unit} in length?",
        ),
        _flowers,
        "owned",
        [
            Edit(
                "reversed",
                "how much money will {name} spend",
                "how many plants will {name} buy",
                lambda v: _flowers(v) / v.price,
            ),
            Edit(
                "negated",
                "already owns {owned} flowers",
                "owns no flowers, not {owned}",
                lambda v: v.length / v.space * v.price,
            ),
            Edit(
                "added-sentence",
                "Each flowering",
                "A neighbor gives her a dozen more. Each flowering",
                lambda v: _flowers(v) - 12 * v.price,
            ),
            Edit(
                "changed-units",
                "{owned} flowers",
                "{owned} pairs of flowers",
                lambda v: _flowers(v) - v.owned * v.price,
            ),
        ],
        swaps=("owned price",),
    ),
]
