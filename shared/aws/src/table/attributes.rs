//! Items as DynamoDB holds them. The template declares the same keys and index.

use std::{collections::HashMap, str::FromStr};

use aws_sdk_dynamodb::types::AttributeValue::{self, B, N, S};
use daybook_storage::{Condition, Due, DueItem, DuePlace, Error, Item, Key, Result, Tag};
use jiff::Timestamp;

pub(super) const PARTITION: &str = "pk";
pub(super) const SORT: &str = "sk";
const TAG: &str = "tag";
const BODY: &str = "body";
pub(super) const DUE_INDEX: &str = "due";
pub(super) const DUE_PARTITION: &str = "due_partition";
pub(super) const DUE_AT: &str = "due_at";
const DUE_WORK: &str = "due_work";

pub(super) type Attributes = HashMap<String, AttributeValue>;

pub(super) fn number(number: impl ToString) -> AttributeValue {
    N(number.to_string())
}

pub(super) fn from_key(key: Key) -> Attributes {
    [(PARTITION.into(), S(key.partition)), (SORT.into(), S(key.sort))].into()
}

pub(super) fn from_place(partition: u8, place: DuePlace) -> Attributes {
    let mut attributes = from_key(place.key);
    attributes
        .extend([(DUE_PARTITION.into(), number(partition)), (DUE_AT.into(), number(place.microsecond))]);
    attributes
}

pub(super) fn from_item(Item { key, tag, body, due }: Item) -> Attributes {
    let mut attributes = match due {
        None => from_key(key),
        Some(Due { partition, at, work }) => {
            let mut attributes = from_place(partition, DuePlace { microsecond: at.as_microsecond(), key });
            attributes.insert(DUE_WORK.into(), S(work));
            attributes
        }
    };
    attributes.extend([(TAG.into(), number(tag.0)), (BODY.into(), B(Vec::from(body).into()))]);
    attributes
}

/// A condition in the three parts that a request takes. DynamoDB refuses unused or empty ones.
#[derive(Default)]
pub(super) struct Expression {
    pub text: Option<String>,
    pub names: Option<HashMap<String, String>>,
    pub values: Option<Attributes>,
}

impl From<Condition> for Expression {
    fn from(condition: Condition) -> Self {
        let (text, values) = match condition {
            Condition::Always => return Self::default(),
            Condition::Absent => ("attribute_not_exists(#tag)", None),
            Condition::Tagged(tag) => ("#tag = :tag", Some([(":tag".into(), number(tag.0))].into())),
        };
        Self { text: Some(text.into()), names: Some([("#tag".into(), TAG.into())].into()), values }
    }
}

/// Takes the attributes of one reply apart.
pub(super) struct Decoder(pub Attributes);

impl Decoder {
    fn take<T>(&mut self, name: &str, decode: impl FnOnce(AttributeValue) -> Option<T>) -> Result<T> {
        let value = self.0.remove(name).and_then(decode);
        value.ok_or_else(|| Error::Failed(format!("the table holds an item without a valid `{name}`")))
    }

    fn text(&mut self, name: &str) -> Result<String> {
        self.take(name, |value| if let S(text) = value { Some(text) } else { None })
    }

    fn number<T: FromStr>(&mut self, name: &str) -> Result<T> {
        self.take(name, |value| value.as_n().ok()?.parse().ok())
    }

    pub(super) fn key(&mut self) -> Result<Key> {
        Ok(Key { partition: self.text(PARTITION)?, sort: self.text(SORT)? })
    }

    fn due(&mut self) -> Result<Due> {
        let at =
            self.take(DUE_AT, |value| Timestamp::from_microsecond(value.as_n().ok()?.parse().ok()?).ok())?;
        Ok(Due { partition: self.number(DUE_PARTITION)?, at, work: self.text(DUE_WORK)? })
    }

    pub(super) fn place(mut self) -> Result<DuePlace> {
        Ok(DuePlace { microsecond: self.number(DUE_AT)?, key: self.key()? })
    }

    pub(super) fn due_item(mut self) -> Result<DueItem> {
        Ok(DueItem { key: self.key()?, due: self.due()? })
    }

    pub(super) fn item(mut self) -> Result<Item> {
        Ok(Item {
            key: self.key()?,
            tag: Tag(self.number(TAG)?),
            body: self.take(
                BODY,
                |value| if let B(body) = value { Some(body.into_inner().into()) } else { None },
            )?,
            due: self.0.contains_key(DUE_AT).then(|| self.due()).transpose()?,
        })
    }
}
