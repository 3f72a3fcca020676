"""What searches and predictions share: row layouts, top-k selection and neighbourhoods."""
