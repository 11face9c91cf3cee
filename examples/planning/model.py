"""The plan's figures for one year, as pure functions. Each is a whole number."""

import math


def customers(opening_customers: float, growth: float) -> int:
    return round(opening_customers * (1 + growth))


def revenue(customers: float, price_usd: float, eur_per_usd: float) -> int:
    return round(customers * price_usd * eur_per_usd)


def headcount(customers: float, customers_per_person: float) -> int:
    if customers_per_person <= 0:
        raise ValueError("customers_per_person must be above 0")
    return math.ceil(customers / customers_per_person)


def payroll(headcount: float, salary: float) -> int:
    return round(headcount * salary)


def costs(payroll: float, rent: float, customers: float, cost_per_customer: float) -> int:
    return round(payroll + rent + customers * cost_per_customer)


def profit(revenue: float, costs: float, tax_rate: float) -> int:
    before_tax = revenue - costs
    return round(before_tax - max(before_tax, 0) * tax_rate)


def cash(opening_cash: float, profit: float) -> int:
    return round(opening_cash + profit)
