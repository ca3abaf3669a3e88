//! Who a document is from and to: by labels, and else by where its addresses stand.

use super::{
    Kind, Party, Role,
    address::{is_address, is_numbered, is_street, is_town},
    kind::title_in,
    labels::Meaning,
    names::{Name, SALUTATIONS, is_same, labelled, name_after, name_in, with_continuation},
    sheet::{Label, Sheet, Span},
};
use crate::{
    matching::has_legal_form,
    words::{has_digit, is_among, squash},
};

/// The names that head an address on the first page, from the top.
pub fn addressed(sheet: &Sheet) -> Vec<Name> {
    let (mut names, mut used) = (Vec::new(), Vec::new());
    for cell in sheet.first_page_cells().take(150) {
        let Some(name) = name_in(sheet, &cell).filter(|_| !used.contains(&cell)) else { continue };
        let (left, height) = (sheet.rect(&cell).left, sheet.rect(&cell).height());
        let is_aligned = |it: &Span| {
            (sheet.rect(it).left - left).abs() < height
                || (sheet.rect(it).right - sheet.rect(&cell).right).abs() < height
        };
        let rest = &sheet.text(&cell)[name.span.bytes.end..];
        let is_one_line = is_street(rest)
            || rest.len() > 8
                && has_digit(rest)
                && !rest.contains(':')
                && !rest.trim_start().starts_with(char::is_lowercase)
            || sheet.right_of(&cell).take(1).any(|it| {
                is_street(sheet.text(&it))
                    && sheet.rect(&it).left - sheet.rect(&cell).right < 4.0 * height
            });
        let column: Vec<_> = sheet
            .below(&cell, 1.8)
            .take(5)
            .take_while(|it| is_aligned(it) && !is_among(&squash(sheet.text(it)), SALUTATIONS))
            .collect();
        // Further down, a number and a word are more often a quantity.
        let has_bare_street = sheet.rect(&cell).top < sheet.lines[0].page.height / 3.0
            && matches!(&column[..], [street, town, ..] if is_numbered(sheet.text(street)) && !has_digit(sheet.text(town)));
        let address = column
            .iter()
            .position(|it| is_address(sheet.text(it)))
            .or(has_bare_street.then_some(0));
        let is_own = |index: &usize| {
            *index <= 2
                && column[..*index].iter().all(|it| {
                    sheet.leading_label(it).is_none()
                        && title_in(sheet, it).is_none()
                        && sheet.dates(it).next().is_none()
                        && sheet.rect(it).height() > 0.8 * height
                })
        };
        // Only an addressee is greeted.
        let is_greeted = cell.line.checked_sub(1).is_some_and(|line| {
            sheet
                .cells_of(line)
                .any(|it| is_aligned(&it) && is_among(&squash(sheet.text(&it)), SALUTATIONS))
        });
        let name = if is_greeted { name } else { name.weighted(0.99) };
        if is_one_line {
            names.push(name.at_most(0.7));
        } else if let Some(index) = address.filter(is_own) {
            // An empty line ends the address.
            let lines =
                column.iter().take(index + 1 + sheet.below(&column[index], 0.9).take(4).count());
            let end =
                lines.enumerate().rfind(|(_, it)| is_town(sheet.text(it))).map_or(index, |it| it.0);
            used.extend_from_slice(&column[..=end]);
            names.push(with_continuation(sheet, name));
        }
    }
    names
}

/// The name at the head of the page, or the first that has a legal form if that is near.
pub fn letterhead(sheet: &Sheet, other_than: Option<&Name>) -> Option<Name> {
    let names = sheet
        .first_page_cells()
        .take(14)
        .filter_map(|cell| name_in(sheet, &cell))
        .filter(|it| other_than.is_none_or(|other| !is_same(it, other)));
    // Specks at the edge of a scan are read as short words that OCR is unsure of.
    let is_speck = |it: &Name| it.value.len() <= 3 || it.confidence < 0.9 && it.value.len() < 12;
    let without_registration = |name: String| {
        name.rfind(" (")
            .filter(|at| has_digit(&name[*at..]))
            .map_or(name.clone(), |at| name[..at].to_owned())
    };
    let names: Vec<_> =
        names.filter(|it| !is_speck(it)).map(|it| it.map(without_registration)).collect();
    let name = names
        .iter()
        .find(|it| has_legal_form(&it.value) && it.span.line < 6)
        .map(|it| it.clone().at_most(0.88))
        .or(names.first().map(|it| it.clone().at_most(0.7)))?;
    // A name in large print may take two lines, with its legal form in the second.
    let first_line = names.iter().find(|it| {
        it.span.line + 1 == name.span.line
            && it.span.line == 0
            && !sheet.is_scanned(&it.span)
            && (sheet.rect(&it.span).height() - sheet.rect(&name.span).height()).abs() < 0.1
            && sheet.below(&it.span, 0.6).next().is_some_and(|cell| cell.cell == name.span.cell)
    });
    Some(match first_line.filter(|it| !squash(&name.value).contains(&squash(&it.value))) {
        Some(first) => first.clone().map(|first| format!("{first} {}", name.value)).at_most(0.7),
        None => with_continuation(sheet, name),
    })
}

/// Without labels, the letterhead is the sender and the one other address the recipient.
pub fn by_position(
    sheet: &Sheet,
    issuer: Option<Name>,
    recipient: Option<Name>,
) -> (Option<Name>, Option<Name>) {
    let (addressed, ship_to) = (addressed(sheet), labelled(sheet, Meaning::ShipTo));
    let is_recipient = |name: &Name| recipient.as_ref().is_some_and(|it| is_same(name, it));
    let is_shipped_to = |name: &Name| ship_to.as_ref().is_some_and(|it| it.span == name.span);
    // A return address stands in one line, and a sender's name comes again in the foot.
    let comes_again = |name: &Name| {
        sheet.cells().rev().take(25).any(|cell| {
            cell.line > name.span.line + 8
                && squash(sheet.text(&cell)).starts_with(&squash(&name.value))
        })
    };
    let senders = || {
        addressed.iter().filter(|it| it.confidence < 1.0 && !is_recipient(it) && !is_shipped_to(it))
    };
    let head = letterhead(sheet, recipient.as_ref());
    let issuer = issuer.or_else(|| {
        let marked =
            senders().find(|it| it.confidence <= 0.7 && !sheet.is_scanned(&it.span)).or(senders()
                .find(|it| {
                    comes_again(it)
                        && senders()
                            .filter(|other| !is_same(it, other))
                            .all(|other| !comes_again(other))
                }));
        let first = senders().next().filter(|first| {
            head.as_ref().is_none_or(|head| {
                head.span.line >= first.span.line
                    || is_same(head, first)
                    || recipient.is_some() && !has_legal_form(&head.value)
            })
        });
        marked
            .filter(|it| {
                head.as_ref().is_none_or(|head| {
                    is_same(it, head) || senders().any(|other| is_same(other, head))
                })
            })
            .or(first)
            .map(|it| {
                it.clone().with_confidence(if sheet.is_scanned(&it.span) { 0.8 } else { 0.88 })
            })
            .or(head)
    });
    let recipient = recipient.or_else(|| {
        let others: Vec<_> = addressed
            .iter()
            .filter(|it| {
                issuer.as_ref().is_none_or(|issuer| !is_same(it, issuer)) && it.confidence > 0.7
            })
            .collect();
        let name = others
            .iter()
            .find(|it| it.confidence == 1.0)
            .or(others.iter().find(|it| !is_shipped_to(it)))
            .or(others.first())?;
        let is_clear = (name.confidence == 1.0
            || others.iter().all(|other| is_same(name, other) || is_shipped_to(other)))
            && !is_shipped_to(name)
            && sheet.rect(&name.span).top < 0.5 * sheet.lines[0].page.height;
        Some((*name).clone().weighted(if is_clear { 0.91 } else { 0.7 }))
    });
    (issuer, recipient)
}

/// A purchase order that labels no buyer is addressed to the supplier.
fn is_sent_by_buyer(sheet: &Sheet) -> bool {
    const TITLES: &str = "purchaseorder bestellung bondecommande inkooporder ordendecompra";
    let is_bare = |label: &Label| is_among(&squash(sheet.text(&label.span)), "to an aan para");
    sheet.first_page_cells().any(|cell| is_among(&squash(sheet.text(&cell)), TITLES))
        && sheet
            .labelled(Meaning::Recipient)
            .all(|it| is_bare(it) || name_after(sheet, it).is_none())
}

/// The issuer and the recipient. An order is issued by the buyer, but it is still the buyer's paper, so the buyer is its recipient here.
pub fn of_bill(sheet: &Sheet, kind: Kind) -> (Option<Name>, Option<Name>) {
    let (issuer, recipient) =
        (labelled(sheet, Meaning::Issuer), labelled(sheet, Meaning::Recipient));
    let (issuer, fallback) = if issuer.as_ref().is_some_and(|it| it.confidence > 0.82) {
        (issuer, None)
    } else {
        (None, issuer)
    };
    if kind == Kind::Receipt {
        return (issuer.or_else(|| letterhead(sheet, recipient.as_ref())), recipient);
    }
    if kind == Kind::Order && issuer.is_none() && is_sent_by_buyer(sheet) {
        let (buyer, supplier) = by_position(sheet, None, recipient);
        return (supplier, buyer);
    }
    // "Advertiser" outranks every address, so with that label unread the addresses prove nothing.
    let has_unread_label = sheet
        .labelled(Meaning::Recipient)
        .any(|it| it.strength >= 0.98 && sheet.is_on_first_page(&it.span))
        && recipient.as_ref().is_none_or(|it| it.confidence < 0.96 && !sheet.is_scanned(&it.span));
    let (issuer, recipient) = by_position(sheet, issuer, recipient);
    (issuer.or(fallback), recipient.map(|it| if has_unread_label { it.at_most(0.6) } else { it }))
}

/// A file may hold several bills. Those whom its later pages are made out to are subjects too.
pub fn later_recipients(sheet: &Sheet) -> Vec<Party> {
    let strongest = sheet.labelled(Meaning::Recipient).map(|it| it.strength).fold(0.93, f32::max);
    let labels = sheet
        .labelled(Meaning::Recipient)
        .filter(|it| it.strength >= strongest - 0.021 && !sheet.is_on_first_page(&it.span));
    let mut names: Vec<_> =
        labels.filter_map(|label| name_after(sheet, label)).map(|it| it.value).collect();
    names.dedup();
    names.into_iter().map(|name| Party::new(Role::Subject, name, 0.8)).collect()
}
