"""What several formats share: streams, pieces, XML, columns and inline markup."""
