"""Real S3 clients list and read, and get what the origin has."""

import io
import os
import ssl
import urllib.error
import urllib.request
from pathlib import Path
from typing import Any

import polars as pl
import pyarrow.fs
import pyarrow.parquet as pq
import pytest
from botocore import UNSIGNED
from botocore.exceptions import ClientError
from conftest import MIB, NAMES, Node, files_under, run


@pytest.mark.parametrize("operation", ["list_objects", "list_objects_v2"])
def test_boto3_lists_every_key_in_order(
    secure: Node, origin: Path, operation: str
) -> None:
    paginator = secure.boto3().get_paginator(operation)
    listed = paginator.paginate(Bucket="lake").build_full_result()["Contents"]
    expected = [(key, len(data)) for key, data in files_under(origin / "lake").items()]
    assert [(it["Key"], it["Size"]) for it in listed] == expected

    one_by_one = {"Delimiter": "/", "PaginationConfig": {"PageSize": 1}}
    pages = paginator.paginate(Bucket="lake", Prefix="names/", **one_by_one)
    found = pages.search("[Contents[].Key, CommonPrefixes[].Prefix][]")
    names = sorted(name.replace("a/b", "a/") for name in NAMES)
    assert [key for key in found if key] == [f"names/{name}" for name in names]


def test_boto3_reads_any_name_and_size(secure: Node, origin: Path) -> None:
    s3 = secure.boto3()
    for prefix in "names/", "sizes/":
        for listed in s3.list_objects_v2(Bucket="lake", Prefix=prefix)["Contents"]:
            key, received = listed["Key"], io.BytesIO()
            s3.download_fileobj("lake", key, received)
            assert received.getvalue() == (origin / "lake" / key).read_bytes()
            head = s3.head_object(Bucket="lake", Key=key)
            for fact in "ETag", "LastModified":
                assert head[fact] == listed[fact]
            modified = int((origin / "lake" / key).stat().st_mtime)
            assert head["LastModified"].timestamp() == modified


def test_buckets_are_the_directories_that_a_user_may_see(
    plain: Node, secure: Node
) -> None:
    paginator = plain.boto3(UNSIGNED).get_paginator("list_buckets")
    pages = paginator.paginate(PaginationConfig={"PageSize": 1})
    assert list(pages.search("Buckets[].Name")) == ["Private_Bucket", "lake"]
    assert (
        plain.boto3().get_object(Bucket="Private_Bucket", Key="f")["ContentLength"] == 9
    )
    s3 = secure.boto3()
    assert [bucket["Name"] for bucket in s3.list_buckets()["Buckets"]] == ["lake"]
    assert s3.head_bucket(Bucket="lake")["BucketRegion"] == "us-east-1"
    assert s3.get_bucket_location(Bucket="lake")["LocationConstraint"] is None
    with pytest.raises(ClientError, match="AccessDenied"):
        s3.get_object(Bucket="Private_Bucket", Key="f")


def test_only_a_good_signature_is_served(secure: Node, work: Path) -> None:
    for s3, error in [
        (secure.boto3(UNSIGNED), "AccessDenied"),
        (secure.boto3("s3"), "AWS4-HMAC-SHA256"),
        (secure.boto3(aws_access_key_id="stranger"), "InvalidAccessKeyId"),
        (secure.boto3(aws_secret_access_key="guess"), "SignatureDoesNotMatch"),
    ]:
        with pytest.raises(ClientError, match=error):
            s3.get_object(Bucket="lake", Key="sizes/1")
        with pytest.raises(ClientError, match=error):
            s3.list_objects_v2(Bucket="lake")


def test_a_presigned_url_gives_one_object_for_a_time(
    plain: Node, secure: Node, origin: Path
) -> None:
    def fetch(url: str, **headers: str) -> bytes:
        trust = ssl.create_default_context(cafile=secure.certificate)
        try:
            request = urllib.request.Request(url, headers=headers)
            with urllib.request.urlopen(request, context=trust) as reply:
                return bytes(reply.read())
        except urllib.error.HTTPError as error:
            return error.read()

    def url(s3: Any, seconds: int = 600, key: str = "names/a b+c") -> str:
        return str(
            s3.generate_presigned_url(
                "get_object", {"Bucket": "lake", "Key": key}, seconds
            )
        )

    s3, content = secure.boto3(), (origin / "lake/names/a b+c").read_bytes()
    assert fetch(url(s3)) == fetch(url(plain.boto3())) == content
    assert fetch(url(plain.boto3("s3"))) == content
    assert fetch(url(s3), Range="bytes=-7") == content[-7:]
    assert b"SignatureDoesNotMatch" in fetch(
        url(s3, key="sizes/0").replace("sizes/0", "sizes/1")
    )
    assert b"expired" in fetch(url(s3, seconds=0))
    assert b"X-Amz-Expires" in fetch(url(s3, seconds=8 * 24 * 3600))
    assert b"not signed" in fetch(url(s3), **{"x-amz-request-payer": "requester"})
    assert b"AWS4-HMAC-SHA256" in fetch(url(secure.boto3("s3")))


def test_a_write_is_told_to_go_to_the_origin(secure: Node) -> None:
    s3 = secure.boto3()
    with pytest.raises(ClientError, match="write to the origin"):
        s3.put_object(Bucket="lake", Key="new", Body=bytes(4 * MIB))
    with pytest.raises(ClientError, match="write to the origin"):
        s3.delete_object(Bucket="lake", Key="sizes/1")


def test_the_aws_cli_copies_a_tree(secure: Node, origin: Path, tmp_path: Path) -> None:
    key = {"AWS_ACCESS_KEY_ID": secure.key, "AWS_SECRET_ACCESS_KEY": secure.secret}
    aws = ["aws", "--endpoint-url", secure.url, "--ca-bundle", secure.certificate]
    run(
        *aws,
        "s3",
        "sync",
        "s3://lake",
        tmp_path,
        "--exclude",
        "many/*",
        env=os.environ | key,
    )
    for folder in "names", "sizes", "trips":
        assert files_under(tmp_path / folder) == files_under(origin / "lake" / folder)


def test_rclone_copies_a_tree(secure: Node, origin: Path, tmp_path: Path) -> None:
    key = ["--s3-access-key-id", secure.key, "--s3-secret-access-key", secure.secret]
    flags = ["--s3-endpoint", secure.url, "--ca-cert", secure.certificate, *key]
    flags += ["--s3-provider", "Other", "--s3-list-url-encode", "true"]
    # rclone spells control characters its own way, and gives its copies a longer name at first.
    flags += ["--exclude", "{many/*,bell*,new*,nnn*}"]
    run("rclone", "copy", ":s3:lake", tmp_path, *flags)
    expected = files_under(origin / "lake").items()
    left_out = ("many/", "names/bell", "names/new", "names/nnn")
    assert files_under(tmp_path) == {
        k: v for k, v in expected if not k.startswith(left_out)
    }


def test_pyarrow_reads_a_partitioned_table(secure: Node, origin: Path) -> None:
    s3 = pyarrow.fs.S3FileSystem(
        access_key=secure.key,
        secret_key=secure.secret,
        region="us-east-1",
        endpoint_override=secure.url,
        tls_ca_file_path=secure.certificate,
    )
    expected = pq.read_table(origin / "lake/trips")
    assert pq.read_table("lake/trips", filesystem=s3).equals(expected)


def test_polars_queries_a_partitioned_table(plain: Node, table: Any) -> None:
    options = {
        "aws_access_key_id": plain.key,
        "aws_secret_access_key": plain.secret,
        "aws_region": "us-east-1",
        "aws_endpoint_url": plain.url,
        "aws_allow_http": "true",
    }
    trips = pl.scan_parquet(
        "s3://lake/trips/", storage_options=options, credential_provider=None
    )
    assert trips.sort("id").collect().equals(pl.DataFrame(table))
