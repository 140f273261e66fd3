//! The requests about buckets, in S3's terms.

use std::sync::Arc;

use async_trait::async_trait;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use s3s::dto::{
    Bucket, CommonPrefix, ETag, EncodingType, GetBucketLocationInput, GetBucketLocationOutput,
    HeadBucketInput, HeadBucketOutput, ListBucketsInput, ListBucketsOutput, ListObjectsInput,
    ListObjectsOutput, ListObjectsV2Input, ListObjectsV2Output, Object, ObjectStorageClass, Owner,
};
use s3s::{S3, S3Request, S3Response, S3Result, s3_error};

use super::auth::Requester;
use super::errors;
use super::listing::{Listings, Page};
use super::values::{etag, fits_xml, in_xml, modified};
use super::walk::{Found, Query};
use crate::service::Service;

const MAX_KEYS: i32 = 1000;
const MAX_BUCKETS: i32 = 10_000;
/// The one whose buckets have no location constraint. A signature may name any.
const REGION: &str = "us-east-1";
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'-').remove(b'_').remove(b'.');

pub(super) struct Buckets {
    service: Arc<Service>,
    listings: Listings,
}

impl Buckets {
    pub fn new(service: Arc<Service>) -> Self {
        Self { listings: Listings::new(service.clone()), service }
    }

    async fn keys(
        &self,
        requester: &Requester,
        bucket: &str,
        query: Query,
        continues: bool,
        max_keys: Option<i32>,
    ) -> S3Result<Page> {
        let max_keys = usize::try_from(max_keys.unwrap_or(MAX_KEYS).min(MAX_KEYS))
            .map_err(|_| s3_error!(InvalidArgument, "max-keys must not be negative"))?;
        let page = self.listings.page(requester, bucket, query, continues, max_keys).await;
        let page = page.map_err(errors::of)?;
        if page.found.is_empty() {
            errors::require_bucket(&self.service, requester, bucket).await?;
        }
        Ok(page)
    }
}

#[async_trait]
impl S3 for Buckets {
    async fn list_buckets(
        &self,
        request: S3Request<ListBucketsInput>,
    ) -> S3Result<S3Response<ListBucketsOutput>> {
        let (requester, input) = (Requester::of(&request)?, request.input);
        let max_buckets = input.max_buckets.unwrap_or(MAX_BUCKETS);
        if !(1..=MAX_BUCKETS).contains(&max_buckets) {
            return Err(s3_error!(InvalidArgument, "max-buckets must be 1 to {MAX_BUCKETS}"));
        }
        let prefix = input.prefix.clone().unwrap_or_default();
        let mut more_after = match prefix.contains('/') {
            true => None,
            false => Some(key_in(input.continuation_token.as_deref())?.unwrap_or_default()),
        };
        let mut buckets = Vec::new();
        // Files beside the buckets take up room in a page.
        while let Some(after) = more_after.take_if(|_| buckets.len() < max_buckets as usize) {
            let (continues, room) = (!after.is_empty(), max_buckets as usize - buckets.len());
            let query =
                Query { prefix: prefix.clone(), delimiter: "/".into(), after, is_plain: true };
            let page = self.listings.page(&requester, "", query, continues, room).await;
            let page = page.map_err(errors::of)?;
            more_after = page.more_after;
            buckets.extend(page.found.into_iter().filter(|it| it.is_prefix).map(|it| Bucket {
                creation_date: Some(modified(&it.key, it.entry.modified_ms)),
                name: Some(it.entry.name),
                bucket_region: Some(REGION.into()),
            }));
        }
        Ok(S3Response::new(ListBucketsOutput {
            buckets: Some(buckets),
            continuation_token: more_after.map(hex::encode),
            owner: Some(owner(requester.user)),
            prefix: input.prefix,
        }))
    }

    async fn head_bucket(
        &self,
        request: S3Request<HeadBucketInput>,
    ) -> S3Result<S3Response<HeadBucketOutput>> {
        errors::require_bucket(&self.service, &Requester::of(&request)?, &request.input.bucket)
            .await?;
        let bucket_region = Some(REGION.into());
        Ok(S3Response::new(HeadBucketOutput { bucket_region, ..Default::default() }))
    }

    async fn get_bucket_location(
        &self,
        request: S3Request<GetBucketLocationInput>,
    ) -> S3Result<S3Response<GetBucketLocationOutput>> {
        errors::require_bucket(&self.service, &Requester::of(&request)?, &request.input.bucket)
            .await?;
        Ok(S3Response::new(GetBucketLocationOutput::default()))
    }

    async fn list_objects(
        &self,
        request: S3Request<ListObjectsInput>,
    ) -> S3Result<S3Response<ListObjectsOutput>> {
        let (requester, input) = (Requester::of(&request)?, request.input);
        let spell = speller(input.encoding_type.as_ref())?;
        let query =
            query(&input.prefix, &input.delimiter, input.marker.clone(), &input.encoding_type)?;
        let (prefix, marker, rolls_up) =
            (spell(query.prefix.clone()), spell(query.after.clone()), !query.delimiter.is_empty());
        let page = self.keys(&requester, &input.bucket, query, true, input.max_keys).await?;
        let (contents, common_prefixes) = describe(page.found, spell, true);
        Ok(S3Response::new(ListObjectsOutput {
            name: Some(input.bucket),
            prefix: Some(prefix),
            marker: Some(marker),
            max_keys: input.max_keys.or(Some(MAX_KEYS)),
            is_truncated: Some(page.more_after.is_some()),
            next_marker: page.more_after.filter(|_| rolls_up).map(spell),
            contents: Some(contents),
            common_prefixes: Some(common_prefixes),
            delimiter: input.delimiter.filter(|_| rolls_up).map(spell),
            encoding_type: input.encoding_type,
            request_charged: None,
        }))
    }

    async fn list_objects_v2(
        &self,
        request: S3Request<ListObjectsV2Input>,
    ) -> S3Result<S3Response<ListObjectsV2Output>> {
        let (requester, input) = (Requester::of(&request)?, request.input);
        let spell = speller(input.encoding_type.as_ref())?;
        let last_key = key_in(input.continuation_token.as_deref())?;
        let continues = last_key.is_some();
        let query = query(
            &input.prefix,
            &input.delimiter,
            last_key.or(input.start_after.clone()),
            &input.encoding_type,
        )?;
        let page = self.keys(&requester, &input.bucket, query, continues, input.max_keys).await?;
        let key_count = Some(page.found.len() as i32);
        let (contents, common_prefixes) =
            describe(page.found, spell, input.fetch_owner == Some(true));
        Ok(S3Response::new(ListObjectsV2Output {
            name: Some(input.bucket),
            prefix: Some(spell(input.prefix.unwrap_or_default())),
            max_keys: input.max_keys.or(Some(MAX_KEYS)),
            key_count,
            continuation_token: input.continuation_token,
            is_truncated: Some(page.more_after.is_some()),
            next_continuation_token: page.more_after.map(hex::encode),
            contents: Some(contents),
            common_prefixes: Some(common_prefixes),
            delimiter: input.delimiter.filter(|it| !it.is_empty()).map(spell),
            encoding_type: input.encoding_type,
            start_after: input.start_after.map(spell),
            request_charged: None,
        }))
    }
}

fn query(
    prefix: &Option<String>,
    delimiter: &Option<String>,
    after: Option<String>,
    encoding: &Option<EncodingType>,
) -> S3Result<Query> {
    let texts = [prefix.clone(), delimiter.clone(), after].map(Option::unwrap_or_default);
    let is_plain = encoding.is_none();
    // The reply repeats them.
    if is_plain && !texts.iter().all(|text| fits_xml(text)) {
        return Err(s3_error!(InvalidArgument, "control characters need encoding-type=url"));
    }
    let [prefix, delimiter, after] = texts;
    Ok(Query { prefix, delimiter, after, is_plain })
}

/// A token is the last key of its page, so it is good on any node and after a restart.
fn key_in(token: Option<&str>) -> S3Result<Option<String>> {
    let Some(token) = token.filter(|token| !token.is_empty()) else { return Ok(None) };
    match hex::decode(token).map(String::from_utf8) {
        Ok(Ok(key)) => Ok(Some(key)),
        _ => Err(s3_error!(InvalidArgument, "the continuation token is not one of this server's")),
    }
}

fn speller(encoding: Option<&EncodingType>) -> S3Result<fn(String) -> String> {
    match encoding.map(EncodingType::as_str) {
        None => Ok(|text| text),
        Some(EncodingType::URL) => Ok(|text| utf8_percent_encode(&text, ESCAPED).to_string()),
        Some(_) => Err(s3_error!(InvalidArgument, "the only encoding-type is url")),
    }
}

fn describe(
    found: Vec<Found>,
    spell: fn(String) -> String,
    with_owner: bool,
) -> (Vec<Object>, Vec<CommonPrefix>) {
    let (prefixes, files): (Vec<_>, Vec<_>) = found.into_iter().partition(|it| it.is_prefix);
    let object = |file: Found| Object {
        last_modified: Some(modified(&file.key, file.entry.modified_ms)),
        key: Some(spell(file.key)),
        size: Some(file.entry.length as i64),
        e_tag: file.version.map(|version| ETag::Strong(etag(version))),
        owner: with_owner.then(|| owner(file.entry.owner)),
        storage_class: Some(ObjectStorageClass::from_static(ObjectStorageClass::STANDARD)),
        ..Default::default()
    };
    let prefix = |found: Found| CommonPrefix { prefix: Some(spell(found.key)) };
    (files.into_iter().map(object).collect(), prefixes.into_iter().map(prefix).collect())
}

fn owner(name: String) -> Owner {
    let name = in_xml(&name);
    Owner { id: Some(name.clone()), display_name: Some(name) }
}
