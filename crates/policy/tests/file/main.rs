mod direct;
mod layout;
mod ordering;
mod reading;
