//! Currency codes, and the signs that stand beside amounts.

/// Longer ones first, as one may end another.
const SIGNS: [&str; 27] = [
    "US$", "CA$", "AU$", "HK$", "NZ$", "NT$", "MX$", "CN¥", "JP¥", "R$", "A$", "C$", "S$", "$", "€", "£",
    "¥", "₹", "₩", "₽", "₺", "₫", "₱", "฿", "元", "円", "zł",
];

/// Only these are taken off an amount: `SKU 123` is no sum of money.
const COMMON_CODES: [&str; 36] = [
    "AED", "ARS", "AUD", "BRL", "CAD", "CHF", "CLP", "CNY", "COP", "CZK", "DKK", "EUR", "GBP", "HKD", "HUF",
    "IDR", "ILS", "INR", "JPY", "KRW", "KWD", "MXN", "MYR", "NOK", "NZD", "PLN", "RMB", "RON", "RUB", "SAR",
    "SEK", "SGD", "THB", "TWD", "USD", "ZAR",
];

/// The ISO code for a value in a currency column.
pub(crate) fn code(written: &str) -> Option<String> {
    match written {
        "€" => Some("EUR".into()),
        "£" => Some("GBP".into()),
        "人民币" => Some("CNY".into()),
        _ if written.len() == 3 && written.bytes().all(|byte| byte.is_ascii_alphabetic()) => {
            Some(written.to_ascii_uppercase())
        }
        _ => None,
    }
}

pub(crate) fn is_sign(text: &str) -> bool {
    SIGNS.contains(&text)
}

pub(crate) fn is_common_code(text: &str) -> bool {
    COMMON_CODES.iter().any(|code| code.eq_ignore_ascii_case(text))
}

/// The sign or code at the start of an amount, and the rest.
pub(crate) fn strip_prefix(text: &str) -> Option<(&'static str, &str)> {
    let sign = SIGNS.iter().find_map(|sign| Some((*sign, text.strip_prefix(sign)?)));
    sign.or_else(|| {
        COMMON_CODES.iter().find_map(|code| Some((*code, text.strip_prefix(code)?.strip_prefix(' ')?)))
    })
}

/// The sign or code at the end of an amount, and the rest.
pub(crate) fn strip_suffix(text: &str) -> Option<(&'static str, &str)> {
    let sign = SIGNS.iter().find_map(|sign| Some((*sign, text.strip_suffix(sign)?)));
    sign.or_else(|| {
        COMMON_CODES.iter().find_map(|code| Some((*code, text.strip_suffix(code)?.strip_suffix(' ')?)))
    })
}

/// Whether those who write this sign never write a decimal comma.
pub(crate) fn implies_decimal_point(sign: &str) -> bool {
    ["£", "¥", "CN¥", "JP¥", "₹", "₩", "元", "円"].contains(&sign)
}
