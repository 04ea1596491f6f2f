"""Feeds of loads in order of time, real and generated, and the ways in which a load can be damaged."""

from dataclasses import dataclass

import numpy as np
import pandas as pd


@dataclass(frozen=True)
class Feed:
    """A table with its period, and the columns that get damaged. `paired` depends closely on another column."""

    table: pd.DataFrame
    period: str
    time: str
    key: str
    number: str
    other_number: str
    category: str
    paired: str

    def halves(self):
        """Return the first half of the periods as one table, and a list of the others."""
        periods = self.table[self.time].dt.to_period(self.period[0].upper())
        loads = [load.reset_index(drop=True) for _, load in self.table.groupby(periods)]
        return pd.concat(loads[: len(loads) // 2], ignore_index=True), loads[len(loads) // 2 :]

    def damage(self, load):
        """Return the load with each type of damage, by its name."""
        times, number = load[self.time], load[self.number]
        dates = times.dt.normalize()
        changes = {
            "another unit": {self.number: number * 100},
            "a tenth missing": {self.number: number.mask(np.arange(len(load)) % 10 == 0)},
            "swapped columns": {self.number: load[self.other_number], self.other_number: number},
            "another time zone": {self.time: dates + (times - dates - pd.Timedelta(hours=8)) % pd.Timedelta(days=1)},
            "times cut off": {self.time: dates},
            "lower case": {self.category: load[self.category].str.lower()},
            "padded": {self.category: load[self.category] + " "},
            "one key for all": {self.key: load[self.key].iloc[0]},
            "a broken join": {self.paired: load[self.paired].sample(frac=1, random_state=0).array},
        }
        return {name: load.assign(**columns) for name, columns in changes.items()} | {
            "loaded twice": pd.concat([load, load], ignore_index=True),
            "nine tenths lost": load.sample(frac=0.1, random_state=0),
        }


def retail(folder):
    table = pd.read_parquet(folder / "online_retail.parquet")
    return Feed(table, "day", "InvoiceDate", "InvoiceNo", "UnitPrice", "Quantity", "Country", "Description")


def bike(folder):
    """The hour joins the date, and the weather gets names, so that every type of damage applies."""
    table = pd.read_csv(folder / "bike_hourly.csv.gz", parse_dates=["dteday"])
    table["dteday"] += pd.to_timedelta(table["hr"], "h")
    table["weathersit"] = table["weathersit"].map({1: "Clear", 2: "Mist", 3: "Rain", 4: "Storm"})
    return Feed(table, "week", "dteday", "instant", "temp", "cnt", "weathersit", "atemp")


def deliveries(seed, days=360, rows=400, season=0.3, growth=0.6, storms=0.03):
    """Generate a courier's days, with quiet weekends, a yearly season, growth, and storms.

    `season` is the amplitude of the logarithm of the volume, `growth` is its rise in a year, and `storms` is the share
    of days on which the volume falls to between 30% and 70% and deliveries take up to twice as long.
    """
    rng = np.random.default_rng(seed)
    day = np.arange(days)
    wave = np.sin(2 * np.pi * (day / 365 + rng.random()))
    storm = np.where(rng.random(days) < storms, rng.uniform(0.3, 0.7, days), 0)
    volume = np.exp(season * wave + growth * day / 365 + rng.normal(0, 0.08, days)) * np.where(day % 7 > 4, 0.5, 1)
    day = np.repeat(day, rng.poisson(rows * volume * (1 - storm)))
    count = len(day)

    def daily(deviation):
        return rng.normal(0, deviation, days)[day]

    distance = rng.lognormal(1.5 + daily(0.04), 0.6)
    region_odds = (
        np.array([0.8, 0.4, 0, -1.5]) + np.outer(wave[day], [season, 0, -season, 0]) + rng.gumbel(size=(count, 4))
    )
    seconds = (rng.normal(14 + wave[day] / 2 + daily(0.2), 3) % 24 * 3600).astype(int)
    table = pd.DataFrame(
        {
            "parcel_id": np.arange(count),
            "sent": pd.Timestamp("2024-01-01") + pd.to_timedelta(day * 86_400 + seconds, "s"),
            "region": np.array(["North", "South", "East", "Islands"])[region_odds.argmax(axis=1)],
            "items": 1 + rng.poisson(1.5, count),
            "distance": distance.round(1),
            "minutes": (distance * rng.lognormal(1.2 + storm[day] + daily(0.05), 0.25)).round(),
            "price": rng.lognormal(3 + growth * day / 3650 + daily(0.05), 0.7).round(2),
            "celsius": (12 + 30 * season * wave[day] + daily(3) + rng.normal(0, 2, count)).round(1),
            "rating": np.where(rng.random(count) < 0.3 + daily(0.03), np.nan, rng.integers(1, 6, count)),
        }
    )
    return Feed(table, "day", "sent", "parcel_id", "price", "items", "region", "minutes")
