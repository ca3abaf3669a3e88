//! A bill's sums. Labels propose them, and arithmetic decides between the proposals.

use std::collections::HashSet;

use super::{
    Extraction, Kind,
    amounts::{Amount, Cents},
    labels::Meaning,
    sheet::{Found, Label, Sheet, Span, best, commonest},
};

type Sum = Found<Amount>;

/// No tax on sales is higher.
const HIGHEST_RATE: f64 = 0.28;

/// Each labelled amount, the last in the document first.
pub fn labelled(sheet: &Sheet, meaning: Meaning) -> Vec<Sum> {
    sheet.labelled(meaning).rev().take(40).filter_map(|label| amount_of(sheet, label)).collect()
}

fn amount_of(sheet: &Sheet, label: &Label) -> Option<Sum> {
    let row = row_of(sheet, label);
    let stated = row.iter().rfind(|it| it.value.is_money).or_else(|| {
        // A spreadsheet writes 1200 for 1,200.00.
        row.last().filter(|it| {
            row.len() == 1
                && label.span.bytes.start == 0
                && it.span.bytes.end == sheet.whole(&it.span).bytes.end
                && !sheet.is_scanned(&it.span)
        })
    });
    let (found, share) = match stated {
        Some(found) => (found.clone(), if found.value.is_money { 1.0 } else { 0.8 }),
        None if label.stands_out && sheet.tokens(&label.span).len() <= 5 => {
            // Under a column's heading stand the items, and a sum only at the foot.
            let column: Vec<_> = sheet
                .below(&label.span, 4.0)
                .take(8)
                .map_while(|cell| sheet.amounts(&cell).rfind(|it| it.value.is_money))
                .collect();
            let (last, above) = column.split_last()?;
            let is_sum = above.iter().map(|it| it.value.cents).sum::<i64>() == last.value.cents;
            if is_sum {
                (last.clone(), 0.85)
            } else {
                (
                    column[0].clone(),
                    if label.strength > 0.9 && above.is_empty() { 0.85 } else { 0.5 },
                )
            }
        }
        None => return None,
    };
    let is_in_sentence = sheet.tokens(&label.span).len() > 12;
    let share =
        share * if label.stands_out { 1.0 } else { 0.85 } * if is_in_sentence { 0.8 } else { 1.0 };
    Some(found.clone().with_confidence(found.confidence * label.strength * share))
}

/// The amounts after a label, up to the next label that has its own.
fn row_of(sheet: &Sheet, label: &Label) -> Vec<Sum> {
    let mut row: Vec<Sum> = Vec::new();
    for span in sheet.right_of(&label.span) {
        let next_label = sheet
            .labels_of(&span)
            .find(|it| it.meaning != Meaning::Tax || span.cell != label.span.cell);
        let has_words =
            sheet.text(&span).split(|it: char| !it.is_alphabetic()).any(|word| word.len() > 3);
        if span.cell != label.span.cell
            && (has_words && !row.is_empty() || sheet.leading_label(&span).is_some())
        {
            break;
        }
        row.extend(sheet.amounts(&span));
        if let Some(next) = next_label.filter(|next| {
            row.iter().any(|it| {
                it.value.is_money
                    && (it.span.cell, it.span.bytes.end) <= (span.cell, next.span.bytes.start)
            })
        }) {
            row.retain(|it| {
                (it.span.cell, it.span.bytes.end) <= (span.cell, next.span.bytes.start)
            });
            break;
        }
    }
    row
}

struct Sums {
    subtotals: Vec<Sum>,
    nets: Vec<Sum>,
    taxes: Vec<Sum>,
    dues: Vec<Sum>,
    /// What was handed over, less the change.
    paid: HashSet<i64>,
    /// Every amount near the end.
    all: Vec<Sum>,
}

impl Sums {
    fn of(sheet: &Sheet) -> Self {
        let changes: Vec<_> =
            labelled(sheet, Meaning::Change).iter().map(|it| it.value.cents.abs()).collect();
        let changes = if changes.is_empty() { vec![0] } else { changes };
        let paid = labelled(sheet, Meaning::Tendered)
            .into_iter()
            .flat_map(|cash| changes.iter().map(move |change| cash.value.cents.abs() - change));
        Self {
            subtotals: labelled(sheet, Meaning::Subtotal),
            nets: labelled(sheet, Meaning::Net),
            taxes: labelled(sheet, Meaning::Tax),
            dues: labelled(sheet, Meaning::Due),
            paid: paid.filter(|it| *it > 0).collect(),
            all: sheet
                .cells()
                .rev()
                .flat_map(|cell| sheet.amounts(&cell).rev())
                .filter(|it| it.value.is_money)
                .take(150)
                .collect(),
        }
    }

    /// A net amount and a tax that add up to `total`, of which at least one is labelled so.
    fn split(&self, total: i64) -> Option<(Sum, Option<Sum>)> {
        let is_tax = |net: i64| (0.0..=HIGHEST_RATE).contains(&((total - net) as f64 / net as f64));
        let stated = |cents: i64| {
            self.taxes.iter().chain(&self.all).find(|it| it.value.cents == cents).cloned()
        };
        let several_taxes = |cents: i64| {
            self.taxes.iter().enumerate().any(|(index, a)| {
                self.taxes[..index].iter().any(|b| a.value.cents + b.value.cents == cents)
            })
        };
        let bases = self
            .nets
            .iter()
            .chain(&self.subtotals)
            .filter(|net| net.value.cents != total && is_tax(net.value.cents));
        let by_base = bases
            .clone()
            .find_map(|net| Some((net.clone(), Some(stated(total - net.value.cents)?))));
        let by_tax = || {
            self.taxes
                .iter()
                .filter(|tax| tax.value.cents != 0 && is_tax(total - tax.value.cents))
                .find_map(|tax| Some((stated(total - tax.value.cents)?, Some(tax.clone()))))
        };
        by_base.or_else(by_tax).or_else(|| {
            bases
                .clone()
                .find(|net| several_taxes(total - net.value.cents))
                .map(|net| (net.clone(), None))
        })
    }
}

#[derive(Default)]
struct Totals {
    subtotal: Option<Sum>,
    net: Option<Sum>,
    tax: Option<Sum>,
    total: Option<Sum>,
}

pub fn read(sheet: &Sheet, extraction: &mut Extraction) {
    let sums = Sums::of(sheet);
    let Totals { subtotal, net, tax, total } = match less_commission(sheet, &sums) {
        Some((gross, net)) => {
            Totals { subtotal: Some(gross), total: Some(net), ..Totals::default() }
        }
        None => with_tax(sheet, &sums, extraction.kind),
    };
    let due = best(sums.dues.iter().cloned()).map(|due| match &total {
        Some(total) if total.value.cents == due.value.cents => {
            due.with_confidence(total.confidence)
        }
        _ => due.at_most(0.88),
    });
    let is_part_paid = !sums.paid.is_empty() || extraction.kind == Kind::Receipt;
    let due = due.or_else(|| {
        total
            .clone()
            .filter(|_| !is_part_paid && extraction.kind != Kind::Order)
            .map(|it| it.at_most(0.8))
    });

    let currency = currency(sheet, total.as_ref(), &sums.all);
    // A credit note's sums are what is credited, however it signs them.
    let drops_sign =
        extraction.kind == Kind::CreditNote && total.as_ref().is_some_and(|it| it.value.cents < 0);
    let cents = |amount: Amount| Cents(if drops_sign { amount.cents.abs() } else { amount.cents });
    for (name, sum) in
        [("subtotal", subtotal), ("net", net), ("tax", tax), ("total", total), ("amount_due", due)]
    {
        extraction.add(name, sum.map(|it| it.map(cents)));
    }
    extraction.add("currency", currency);
}

/// The gross and the net of a bill from which an agency's commission is taken.
fn less_commission(sheet: &Sheet, sums: &Sums) -> Option<(Sum, Sum)> {
    sheet.labelled(Meaning::Commission).next()?;
    let row = sheet.labelled(Meaning::Total).rev().find_map(|label| {
        let row: Vec<_> = row_of(sheet, label).into_iter().filter(|it| it.value.is_money).collect();
        row.windows(3)
            .find(|it| {
                it[0].value.cents > 0
                    && it[0].value.cents - it[1].value.cents.abs() == it[2].value.cents
            })
            .map(|it| (it[0].clone().at_most(0.97), it[2].clone().at_most(0.97)))
    });
    row.or_else(|| {
        let gross = best(
            [Meaning::Gross, Meaning::Subtotal].into_iter().flat_map(|it| labelled(sheet, it)),
        )?;
        let commissions = labelled(sheet, Meaning::Commission);
        let net = sums.dues.iter().chain(&sums.nets).chain(&sums.all).find(|net| {
            commissions.iter().any(|it| {
                it.value.cents != 0 && gross.value.cents - it.value.cents.abs() == net.value.cents
            })
        })?;
        Some((gross.with_confidence(0.98), net.clone().with_confidence(0.98)))
    })
}

/// Each amount that may be the total, with its rank, the likeliest first.
fn ranked_totals(sheet: &Sheet, sums: &Sums, kind: Kind) -> Vec<(f32, Sum)> {
    let weakened = |all: &[Sum], share: f32| {
        all.iter().map(|it| it.clone().weighted(share)).collect::<Vec<_>>()
    };
    let mut candidates =
        [labelled(sheet, Meaning::Total), labelled(sheet, Meaning::Gross)].concat();
    candidates.extend(
        [
            weakened(&sums.dues, if kind == Kind::Receipt { 1.3 } else { 0.85 }),
            weakened(&sums.nets, 0.7),
            weakened(&sums.subtotals, 0.6),
        ]
        .concat(),
    );
    let is_confirmed = |cents: i64| sums.paid.contains(&cents) || sums.split(cents).is_some();
    candidates.extend(
        sums.all
            .iter()
            .filter(|it| is_confirmed(it.value.cents))
            .map(|it| it.clone().at_most(0.42)),
    );
    let largest = candidates
        .iter()
        .filter(|it| it.confidence > 0.6)
        .map(|it| it.value.cents.abs())
        .max()
        .unwrap_or_default();

    let rank = |sum: &Sum| {
        let cents = sum.value.cents;
        let repeats = sums.all.iter().filter(|it| it.value.cents == cents).count().min(4) as f32;
        let is_before_tax = candidates.iter().any(|it| {
            it.confidence > 0.6
                && sums.split(it.value.cents).is_some_and(|(net, _)| net.value.cents == cents)
        });
        let is_a_tax =
            sums.taxes.iter().any(|it| it.value.cents == cents) && cents.abs() * 3 < largest;
        sum.confidence
            + 0.25 * f32::from(sums.split(cents).is_some())
            + if kind == Kind::Receipt { 0.45 } else { 0.1 } * f32::from(sums.paid.contains(&cents))
            + 0.1 * f32::from(cents.abs() == largest)
            + 0.02 * repeats
            - 0.3 * f32::from(is_before_tax)
            - 0.4 * f32::from(is_a_tax)
            - f32::from(cents == 0)
    };
    let mut ranked: Vec<_> = candidates.iter().map(|sum| (rank(sum), sum.clone())).collect();
    ranked.sort_by(|a, b| b.0.total_cmp(&a.0));
    ranked
}

fn with_tax(sheet: &Sheet, sums: &Sums, kind: Kind) -> Totals {
    let ranked = ranked_totals(sheet, sums, kind);
    let Some((lead, total)) = ranked.first().cloned() else {
        let largest = sums.all.iter().max_by_key(|it| it.value.cents.abs());
        return Totals { total: largest.map(|it| it.clone().at_most(0.4)), ..Totals::default() };
    };
    let cents = total.value.cents;
    // Cash is rounded to the smallest coin, and what was paid is then the total.
    let is_rounded = |it: &&Sum| {
        it.value.cents != cents
            && (it.value.cents - cents).abs() <= 4
            && it.value.cents % 5 == 0
            && cents % 5 != 0
            && it.span.line >= total.span.line
    };
    if let Some(rounded) = sums.all.iter().rfind(is_rounded).filter(|_| kind == Kind::Receipt) {
        let (net, tax) = sums.split(cents).unzip();
        let net = net.map(|it| it.at_most(0.85));
        return Totals {
            subtotal: net.clone(),
            net,
            tax: tax.flatten().map(|it| it.at_most(0.85)),
            total: Some(rounded.clone().at_most(0.85)),
        };
    }
    let has_rival =
        ranked.iter().any(|(rank, sum)| sum.value.cents != cents && *rank > lead - 0.15);
    let Some((net, tax)) = sums.split(cents) else {
        let confidence = if has_rival {
            total.confidence.min(0.7)
        } else if sums.paid.contains(&cents) {
            total.confidence.max(0.85) + 0.06
        } else {
            total.confidence
        };
        let unchecked = |all: &[Sum]| {
            best(all.iter().filter(|it| it.value.cents.abs() <= 2 * cents.abs()).cloned())
                .map(|it| it.clone().at_most(if it.value.cents == cents { 0.92 } else { 0.75 }))
        };
        let tax =
            best(sums.taxes.iter().filter(|it| it.value.cents.abs() * 3 < cents.abs()).cloned())
                .map(|it| it.at_most(0.7));
        return Totals {
            subtotal: unchecked(&sums.subtotals).or(unchecked(&sums.nets)),
            net: unchecked(&sums.nets),
            tax,
            total: Some(total.with_confidence(confidence)),
        };
    };
    let confidence = if has_rival {
        0.8
    } else if total.confidence > 0.6 {
        0.98
    } else {
        0.85
    };
    let net = net.with_confidence(confidence);
    let tax = tax
        .unwrap_or_else(|| net.clone().map(|it| Amount { cents: cents - it.cents, ..it }))
        .with_confidence(confidence);
    let before_discounts = best(sums.subtotals.iter().cloned())
        .filter(|it| it.value.cents != net.value.cents && it.confidence > 0.8)
        .map(|it| it.at_most(0.85));
    Totals {
        subtotal: before_discounts.or(Some(net.clone())),
        net: Some(net),
        tax: Some(tax),
        total: Some(total.with_confidence(confidence)),
    }
}

/// The one beside the main sum, or a labelled one, or the one that the document uses most.
pub fn currency(sheet: &Sheet, main: Option<&Sum>, all: &[Sum]) -> Option<Found<&'static str>> {
    let of_amount = |sum: &Sum| {
        sum.value.currency.map(|(code, is_sure)| {
            sum.clone().map(|_| code).with_confidence(if is_sure { 0.96 } else { 0.65 })
        })
    };
    let named_in = |span: &Span| {
        let mut words =
            sheet.text(span).split(|it: char| !it.is_alphabetic() && !"€£".contains(it));
        words
            .find_map(|word| sheet.locale.currency(word))
            .map(|(code, _)| sheet.found(code, 1.0, span.clone()))
    };
    let labelled =
        || sheet.labelled(Meaning::Currency).find_map(|label| sheet.value_of(label, named_in));
    let most_used = || {
        let signed: Vec<_> = all.iter().filter_map(of_amount).collect();
        commonest(&signed).map(|it| it.at_most(0.9))
    };
    let beside = main.and_then(of_amount);
    beside
        .clone()
        .filter(|it| it.confidence > 0.9)
        .or_else(labelled)
        .or(beside)
        .or_else(most_used)
        .or_else(|| sheet.cells().find_map(|cell| named_in(&cell)).map(|it| it.at_most(0.8)))
}
